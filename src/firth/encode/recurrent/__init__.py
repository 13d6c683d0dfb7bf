"""The recurrent encoders that firth trains: ELMo, skip-thought and CoVe."""
