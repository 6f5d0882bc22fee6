"""What passes need to know about a law. Nothing here changes the IR."""
