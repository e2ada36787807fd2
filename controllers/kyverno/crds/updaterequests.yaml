# The outline of Kyverno's UpdateRequest. With --standalone there are none.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: updaterequests.kyverno.io
spec:
  group: kyverno.io
  scope: Namespaced
  names: {kind: UpdateRequest, plural: updaterequests, shortNames: [ur], categories: [kyverno]}
  versions:
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Policy, type: string, jsonPath: .spec.policy}
        - {name: Type, type: string, jsonPath: .spec.requestType}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Retries, type: integer, jsonPath: .status.retryCount}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: Asks the background controller to run some rules for some triggers.
          properties:
            spec:
              type: object
              required: [policy]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                requestType: {type: string, enum: [generate, mutate, cel-generate, cel-mutate]}
                policy: {type: string, description: 'A ClusterPolicy, or namespace/name of a Policy.'}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state: {type: string, description: Only a Pending request is worked on.}
                message: {type: string}
                retryCount: {type: integer}
