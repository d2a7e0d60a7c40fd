"""The cluster's storage objects."""


class Storage:
    pass
