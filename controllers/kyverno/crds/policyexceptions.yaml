# The outline of Kyverno's PolicyException. It is needed only with --enablePolicyException.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyexceptions.kyverno.io
spec:
  group: kyverno.io
  scope: Namespaced
  names:
    {kind: PolicyException, plural: policyexceptions, shortNames: [polex], categories: [kyverno]}
  versions:
    - name: v2
      served: true
      storage: true
      additionalPrinterColumns: &columns
        - {name: Policy, type: string, jsonPath: '.spec.exceptions[0].policyName'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: Exempts some triggers from some rules.
          required: [spec]
          properties:
            spec:
              type: object
              required: [exceptions, match]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                match:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  description: Which triggers are exempt.
                exceptions:
                  type: array
                  items:
                    type: object
                    required: [policyName, ruleNames]
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      policyName:
                        type: string
                        description: A ClusterPolicy, or namespace/name of a Policy.
                      ruleNames: {type: array, items: {type: string}, description: Globs.}
    - name: v2beta1
      served: true
      storage: false
      additionalPrinterColumns: *columns
      schema: *schema
