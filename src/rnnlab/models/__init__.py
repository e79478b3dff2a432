"""The models: embedding → recurrent layers → pooling → head. Nothing here reads a file."""
