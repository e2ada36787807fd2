apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.kappctrl.k14s.io
spec:
  group: kappctrl.k14s.io
  scope: Namespaced
  names:
    plural: apps
    kind: App
    categories: [carvel]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Description, type: string, jsonPath: .status.friendlyDescription}
        - {name: Since-Deploy, type: date, jsonPath: .status.deploy.startedAt}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Configuration that is fetched, templated and deployed, again and again.
          required: [spec]
          properties:
            $ref: typeAndMetadata
            spec: {$ref: appSpec}
            status:
              type: object
              properties:
                $ref: synced
                inspect: {$ref: inspected}
                managedAppName: {type: string}
