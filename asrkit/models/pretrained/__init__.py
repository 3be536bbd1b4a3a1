"""Published CTC models, read from Hugging Face's files and run by asrkit's own layers."""
