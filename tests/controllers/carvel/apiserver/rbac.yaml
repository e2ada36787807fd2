# The part of kapp-controller's rights that the package API uses.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: package-api}
rules:
  - apiGroups: [internal.packaging.carvel.dev]
    resources: [internalpackages, internalpackagemetadatas]
    verbs: ["*"]
  - {apiGroups: [data.packaging.carvel.dev], resources: [packages], verbs: [list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, update]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, update]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: package-api}
roleRef: {kind: ClusterRole, name: package-api}
subjects: [{kind: User, name: package-api}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: package-api}
roleRef: {kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: User, name: package-api}]
