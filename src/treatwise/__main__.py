from treatwise.cli import main

main()
