from treatwise.practice.hierarchy import Cluster, Feature, Hierarchy


def test_a_choice_is_spelled_whole_though_its_column_and_value_hold_slashes():
    hierarchy = Hierarchy((Cluster("chemo", (Feature("mg/m2", True, ("5/10",)),)), Cluster("surgery")))
    assert hierarchy.spell(hierarchy.labels) == "chemo: 5/10; surgery"
    assert hierarchy.spell(["chemo", "chemo/drug/new"]) == "chemo: new"
