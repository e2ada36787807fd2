# As much of Kyverno's GenerateRequest as kubeloop-gr-cleanup reads. Other fields are kept as given.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: generaterequests.kyverno.io
spec:
  group: kyverno.io
  scope: Namespaced
  names: {kind: GenerateRequest, plural: generaterequests, shortNames: [gr]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Policy, type: string, jsonPath: .spec.policy}
        - {name: Kind, type: string, jsonPath: .spec.resource.kind}
        - {name: Trigger, type: string, jsonPath: .spec.resource.name}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [policy, resource]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                policy: {type: string, description: The name of a ClusterPolicy.}
                resource: &reference
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state: {type: string}
                message: {type: string}
                generatedResources: {type: array, items: *reference}
