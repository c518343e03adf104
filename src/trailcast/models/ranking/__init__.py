"""The default predictor, which ranks the candidates with a small network that learns online."""
