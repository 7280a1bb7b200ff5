"""What a plan is asked: the utility, the conditions on actions, and backward induction."""
