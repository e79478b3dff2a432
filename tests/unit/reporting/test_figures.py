"""The tables and heat maps of a classifier's and a tagger's errors."""

from rnnlab.metrics.confusion import ConfusionMatrix
from rnnlab.reporting.classification_figures import create_confusion_figures, create_entity_table
from rnnlab.reporting.sequence_figures import create_word_mistakes_table


def test_titles_state_how_many_labels_are_shown():
    labels = [f"label {index}" for index in range(40)]
    heatmap, class_table, _ = create_confusion_figures(ConfusionMatrix(labels, labels))
    assert "the 30 most frequent of 40" in heatmap.title
    assert class_table.title == "Each class"


def test_entity_table_counts_exact_matches():
    targets = [["B-PER", "I-PER", "B-LOC"], ["B-PER", "O"]]
    predictions = [["B-PER", "O", "O"], ["B-PER", "B-ORG"]]
    assert create_entity_table(targets, predictions).rows == [
        ["LOC", 0, 0, 0, 1],
        ["ORG", 0, 0, 0, 0],
        ["PER", 0.5, 0.5, 0.5, 2],
    ]


def test_word_mistakes_show_first_wrong_span():
    mistake = (["to", "New", "York", "by", "May"], ["O", "B-LOC", "I-LOC", "O", "B-DAY"], ["O"] * 5)
    assert create_word_mistakes_table([mistake]).rows == [["to New York by May", "New York", "B-LOC I-LOC", "O O"]]
