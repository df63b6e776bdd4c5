"""An HTTP server for a reader, with the REST protocol of TensorFlow Serving."""
