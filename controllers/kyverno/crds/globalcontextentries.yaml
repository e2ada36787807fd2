# The outline of Kyverno's GlobalContextEntry. It is needed only for `globalReference`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: globalcontextentries.kyverno.io
spec:
  group: kyverno.io
  scope: Cluster
  names:
    kind: GlobalContextEntry
    plural: globalcontextentries
    shortNames: [gctxentry]
    categories: [kyverno]
  versions:
    - name: v2beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Resource, type: string, jsonPath: .spec.kubernetesResource.resource}
        - {name: Refresh, type: string, jsonPath: .spec.apiCall.refreshInterval}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: Data that is fetched once and shared by all the rules that refer to it.
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              oneOf: [{required: [kubernetesResource]}, {required: [apiCall]}]
              properties:
                kubernetesResource:
                  type: object
                  description: Objects to watch.
                  required: [version, resource]
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    group: {type: string}
                    version: {type: string}
                    resource: {type: string, description: 'The plural, such as deployments.'}
                    namespace: {type: string}
                apiCall:
                  type: object
                  description: A call to repeat.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    method: {type: string, enum: [GET, POST], default: GET}
                    refreshInterval: {type: string, format: duration, default: 10m}
                    retryLimit: {type: integer, minimum: 1, default: 3}
                projections:
                  type: array
                  items:
                    type: object
                    required: [name, jmesPath]
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name: {type: string}
                      jmesPath: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
    - name: v2
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
    - name: v2alpha1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
