"""One reader for each file format. Each yields unvalidated records under the file's own field names."""
