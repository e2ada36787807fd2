apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: packageinstalls.packaging.carvel.dev
spec:
  group: packaging.carvel.dev
  scope: Namespaced
  names:
    plural: packageinstalls
    kind: PackageInstall
    shortNames: [pkgi]
    categories: [carvel]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Package name, type: string, jsonPath: .spec.packageRef.refName}
        - {name: Package version, type: string, jsonPath: .status.version}
        - {name: Description, type: string, jsonPath: .status.friendlyDescription}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps the highest fitting version of a Package installed, as an App.
          required: [spec]
          properties:
            $ref: typeAndMetadata
            spec:
              type: object
              properties:
                packageRef:
                  type: object
                  properties:
                    refName: {type: string}
                    versionSelection: {$ref: versionSelection}
                values:
                  type: array
                  description: Secrets whose keys are values for the first template step.
                  items: {type: object, properties: {secretRef: {$ref: secretKey}}}
                serviceAccountName: {type: string}
                cluster: {$ref: cluster}
                defaultNamespace: {type: string}
                paused: {type: boolean}
                canceled: {type: boolean}
                noopDelete: {type: boolean}
                syncPeriod: {type: string}
            status:
              type: object
              properties:
                $ref: outcome
                version: {type: string}
                lastAttemptedVersion: {type: string}
