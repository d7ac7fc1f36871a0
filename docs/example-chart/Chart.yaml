apiVersion: v2
name: model
description: A RayService whose worker counts follow helm upgrade and helm rollback
version: 0.1.0
dependencies:
  - name: raydrift
    version: ">=0.4.0"
    repository: file://../../chart
