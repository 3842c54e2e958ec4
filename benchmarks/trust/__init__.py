"""Is a fit called reliable only when it is? The truth here shares no code with the library."""
