"""`compact`: a vision-language-action model small enough to train and run on a CPU."""
