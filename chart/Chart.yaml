apiVersion: v2
name: raydrift
description: Keeps the worker counts of KubeRay RayServices at their desired values
type: application
version: 0.4.0
appVersion: 0.4.0
keywords: [ray, kuberay, drift]
