"""Commands that measure the library's accuracy and speed."""
