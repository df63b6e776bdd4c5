"""Field names, cell literals and option layouts of one unvalidated record, in any file format."""
