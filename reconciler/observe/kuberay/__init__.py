"""A model of what the API server and KubeRay make of a RayService's manifest."""
