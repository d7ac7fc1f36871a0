"""The ConfigMaps with which managing a service changes nothing."""
