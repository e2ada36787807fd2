apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: team-defaults
spec:
  rules:
    - name: deny-ingress
      match: &teams
        any:
          - resources: {kinds: [Namespace], names: [team-*]}
      generate:
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        namespace: "{{ request.object.metadata.name }}"
        name: deny-ingress
        synchronize: true
        data:
          spec: {podSelector: {}, policyTypes: [Ingress]}
    - name: registry-login
      match: *teams
      generate:
        apiVersion: v1
        kind: Secret
        namespace: "{{ request.object.metadata.name }}"
        name: registry
        synchronize: true
        clone: {namespace: default, name: registry}
