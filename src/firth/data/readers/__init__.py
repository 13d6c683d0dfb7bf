"""Each reader turns tables or files into one kind of input, such as stories or authors."""
