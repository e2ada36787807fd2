# The outline of Kyverno's Policy. The controller checks the rules, and reports in the status.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policies.kyverno.io
spec:
  group: kyverno.io
  scope: Namespaced
  names: {kind: Policy, plural: policies, shortNames: [pol], categories: [kyverno]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Generate, type: integer, jsonPath: .status.rulecount.generate}
        - {name: Mutate, type: integer, jsonPath: .status.rulecount.mutate}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: Rules that generate or mutate objects in its own namespace.
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                admission:
                  type: boolean
                  description: If false, no change to a trigger runs the rules.
                applyRules:
                  type: string
                  enum: [All, One]
                  description: With One, only the first rule that applies is run.
                generateExisting:
                  type: boolean
                  description: Also generate for the triggers that are older than the policy.
                mutateExistingOnPolicyUpdate:
                  type: boolean
                  description: Also mutate for the triggers that are older than the policy.
                useServerSideApply:
                  type: boolean
                  description: Keep the fields that others add to a generated object.
                rules:
                  type: array
                  items:
                    type: object
                    required: [name, match]
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name: {type: string, maxLength: 63}
                      match:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: Which objects trigger the rule.
                      generate:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: What to make for each trigger.
                      mutate:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: Which targets to patch for each trigger, and how.
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
    - name: v2beta1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
