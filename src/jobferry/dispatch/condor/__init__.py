"""The steps of dispatch for HTCondor pools whose machines do not share the access point's files."""
