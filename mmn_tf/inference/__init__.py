"""The one path from tokens to answers, shared by evaluation, prediction and exports."""
