apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: internalpackagemetadatas.internal.packaging.carvel.dev
spec:
  group: internal.packaging.carvel.dev
  scope: Namespaced
  names:
    plural: internalpackagemetadatas
    kind: InternalPackageMetadata
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: How a PackageMetadata is stored. Use the PackageMetadata.
          required: [spec]
          properties:
            $ref: typeAndMetadata
            spec:
              type: object
              properties:
                displayName: {type: string}
                shortDescription: {type: string}
                longDescription: {type: string}
                supportDescription: {type: string}
                providerName: {type: string}
                iconSVGBase64: {type: string}
                categories: {$ref: strings}
                maintainers: {type: array, items: {$ref: named}}
