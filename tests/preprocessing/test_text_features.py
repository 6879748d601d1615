from outfold import steps


def test_text_stats_counts(apply_step):
    assert apply_step(steps.TextStats(), t=["Flat 12B, Köln", None]).drop("t").rows() == [(14, 3, 2, 3), (None,) * 4]


def test_words_selects_most_balanced_words(apply_step):
    titles = ["Mr.", "Mrs.", "Mr.", "Miss."]
    result = apply_step(steps.Words(most=3), name=[f"passenger, {titles[row % 4]} N{row}" for row in range(40)])
    assert result.drop("name").sum().row(0, named=True) == {
        "name_has_Mr.": 20,
        "name_has_Miss.": 10,
        "name_has_Mrs.": 10,
    }
