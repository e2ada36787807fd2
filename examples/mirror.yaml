# A Mirror reaches into any namespace, so it is cluster-scoped: only administrators make one.
#
#   apiVersion: example.com/v1
#   kind: Mirror
#   metadata: {name: registry}
#   spec:
#     source: {namespace: default, name: registry-login}
#     namespaceSelector: {matchLabels: {team: web}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mirrors.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: Mirror, plural: mirrors}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Secret, type: string, jsonPath: .spec.source.name}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [source, namespaceSelector]
              properties:
                source:
                  type: object
                  required: [namespace, name]
                  properties:
                    namespace: {type: string, minLength: 1}
                    name: {type: string, minLength: 1}
                namespaceSelector:
                  description: An empty selector matches every namespace.
                  type: object
                  # Pruned, a misspelt field would leave a selector that matches everything.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
            status:
              type: object
              properties:
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
---
# All that the operator needs. Bind it to the account that runs it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror-operator
rules:
  - {apiGroups: [example.com], resources: [mirrors], verbs: [get, list, watch, patch]}
  - {apiGroups: [example.com], resources: [mirrors/status], verbs: [update]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, create, update, delete]}
