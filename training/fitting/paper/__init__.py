"""The paper's own method, `crops`, and the parts of it that pretraining the decoder shares."""
