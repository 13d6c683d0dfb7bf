"""From characters to integers: tokenizer, corpus, pair counts and phrases."""
