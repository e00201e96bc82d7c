"""The types that the host, the supervisor and the pytest plugin exchange. All three import them from here."""
