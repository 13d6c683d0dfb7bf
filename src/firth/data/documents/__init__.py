"""The text of PDF, Word, HTML and Markdown files, with its pages and headings."""
