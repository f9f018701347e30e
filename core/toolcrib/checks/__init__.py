"""The rules that `toolcrib check`, `toolcrib doctor` and the contract tests share."""
