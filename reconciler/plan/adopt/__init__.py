"""Plans `adopt`: the ConfigMaps that put services under management and change no count."""
