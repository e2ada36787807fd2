apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: packagerepositories.packaging.carvel.dev
  annotations:
    # kctrl learns from this where global Packages are.
    packaging.carvel.dev/global-namespace: kapp-controller-packaging-global
spec:
  group: packaging.carvel.dev
  scope: Namespaced
  names:
    plural: packagerepositories
    kind: PackageRepository
    shortNames: [pkgr]
    categories: [carvel]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Description, type: string, jsonPath: .status.friendlyDescription}
      schema:
        openAPIV3Schema:
          type: object
          description: A source of Packages and PackageMetadatas.
          required: [spec]
          properties:
            $ref: typeAndMetadata
            spec:
              type: object
              required: [fetch]
              properties:
                fetch: {type: object, properties: {$ref: sources}}
                paused: {type: boolean}
                syncPeriod: {type: string}
            status: {type: object, properties: {$ref: synced}}
