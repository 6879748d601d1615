"""The fitted model: prediction, explanation and the file format. It imports no training code."""
