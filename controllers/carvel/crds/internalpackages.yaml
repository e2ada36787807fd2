apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: internalpackages.internal.packaging.carvel.dev
spec:
  group: internal.packaging.carvel.dev
  scope: Namespaced
  names:
    plural: internalpackages
    kind: InternalPackage
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: How a Package is stored. Use the Package.
          required: [spec]
          properties:
            $ref: typeAndMetadata
            spec:
              type: object
              properties:
                refName: {type: string, description: The name of the PackageMetadata.}
                version: {type: string, description: A semantic version.}
                releasedAt: {$ref: time, nullable: true}
                releaseNotes: {type: string}
                licenses: {$ref: strings}
                capacityRequirementsDescription: {type: string}
                includedSoftware:
                  type: array
                  items:
                    type: object
                    properties:
                      displayName: {type: string}
                      version: {type: string}
                      description: {type: string}
                kappControllerVersionSelection: &constraints
                  type: object
                  properties: {constraints: {type: string}}
                kubernetesVersionSelection: *constraints
                template:
                  type: object
                  description: The App that an install of this version gets.
                  required: [spec]
                  properties: {spec: {$ref: appSpec}}
                valuesSchema:
                  type: object
                  properties:
                    openAPIv3:
                      type: object
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
