# Generated from a real server's OpenAPI by: python tests/policy/test_merge_keys.py
fields:
  admissionregistration.v1.MutatingWebhookConfiguration: {metadata: meta.v1.ObjectMeta, webhooks: admissionregistration.v1.MutatingWebhook}
  admissionregistration.v1.ValidatingAdmissionPolicy: {metadata: meta.v1.ObjectMeta, spec: admissionregistration.v1.ValidatingAdmissionPolicySpec}
  admissionregistration.v1.ValidatingAdmissionPolicyBinding: {metadata: meta.v1.ObjectMeta}
  admissionregistration.v1.ValidatingWebhookConfiguration: {metadata: meta.v1.ObjectMeta, webhooks: admissionregistration.v1.ValidatingWebhook}
  apiextensions.v1.CustomResourceDefinition: {metadata: meta.v1.ObjectMeta}
  apiregistration.v1.APIService: {metadata: meta.v1.ObjectMeta, status: apiregistration.v1.APIServiceStatus}
  apps.v1.ControllerRevision: {metadata: meta.v1.ObjectMeta}
  apps.v1.DaemonSet: {metadata: meta.v1.ObjectMeta, spec: apps.v1.DaemonSetSpec, status: apps.v1.DaemonSetStatus}
  apps.v1.DaemonSetSpec: {template: core.v1.PodTemplateSpec}
  apps.v1.Deployment: {metadata: meta.v1.ObjectMeta, spec: apps.v1.DeploymentSpec, status: apps.v1.DeploymentStatus}
  apps.v1.DeploymentSpec: {template: core.v1.PodTemplateSpec}
  apps.v1.ReplicaSet: {metadata: meta.v1.ObjectMeta, spec: apps.v1.ReplicaSetSpec, status: apps.v1.ReplicaSetStatus}
  apps.v1.ReplicaSetSpec: {template: core.v1.PodTemplateSpec}
  apps.v1.StatefulSet: {metadata: meta.v1.ObjectMeta, spec: apps.v1.StatefulSetSpec, status: apps.v1.StatefulSetStatus}
  apps.v1.StatefulSetSpec: {template: core.v1.PodTemplateSpec}
  authentication.v1.SelfSubjectReview: {metadata: meta.v1.ObjectMeta}
  authentication.v1.TokenRequest: {metadata: meta.v1.ObjectMeta}
  authentication.v1.TokenReview: {metadata: meta.v1.ObjectMeta}
  authorization.v1.LocalSubjectAccessReview: {metadata: meta.v1.ObjectMeta}
  authorization.v1.SelfSubjectAccessReview: {metadata: meta.v1.ObjectMeta}
  authorization.v1.SelfSubjectRulesReview: {metadata: meta.v1.ObjectMeta}
  authorization.v1.SubjectAccessReview: {metadata: meta.v1.ObjectMeta}
  autoscaling.v1.Scale: {metadata: meta.v1.ObjectMeta}
  autoscaling.v2.HorizontalPodAutoscaler: {metadata: meta.v1.ObjectMeta, status: autoscaling.v2.HorizontalPodAutoscalerStatus}
  batch.v1.CronJob: {metadata: meta.v1.ObjectMeta, spec: batch.v1.CronJobSpec}
  batch.v1.CronJobSpec: {jobTemplate: batch.v1.JobTemplateSpec}
  batch.v1.Job: {metadata: meta.v1.ObjectMeta, spec: batch.v1.JobSpec, status: batch.v1.JobStatus}
  batch.v1.JobSpec: {template: core.v1.PodTemplateSpec}
  batch.v1.JobTemplateSpec: {metadata: meta.v1.ObjectMeta, spec: batch.v1.JobSpec}
  certificates.v1.CertificateSigningRequest: {metadata: meta.v1.ObjectMeta}
  coordination.v1.Lease: {metadata: meta.v1.ObjectMeta}
  core.v1.Binding: {metadata: meta.v1.ObjectMeta}
  core.v1.ComponentStatus: {metadata: meta.v1.ObjectMeta}
  core.v1.ConfigMap: {metadata: meta.v1.ObjectMeta}
  core.v1.Endpoints: {metadata: meta.v1.ObjectMeta}
  core.v1.EphemeralVolumeSource: {volumeClaimTemplate: core.v1.PersistentVolumeClaimTemplate}
  core.v1.Event: {metadata: meta.v1.ObjectMeta}
  core.v1.LimitRange: {metadata: meta.v1.ObjectMeta}
  core.v1.Namespace: {metadata: meta.v1.ObjectMeta, status: core.v1.NamespaceStatus}
  core.v1.Node: {metadata: meta.v1.ObjectMeta, spec: core.v1.NodeSpec, status: core.v1.NodeStatus}
  core.v1.PersistentVolume: {metadata: meta.v1.ObjectMeta}
  core.v1.PersistentVolumeClaim: {metadata: meta.v1.ObjectMeta, status: core.v1.PersistentVolumeClaimStatus}
  core.v1.PersistentVolumeClaimTemplate: {metadata: meta.v1.ObjectMeta}
  core.v1.Pod: {metadata: meta.v1.ObjectMeta, spec: core.v1.PodSpec, status: core.v1.PodStatus}
  core.v1.PodSpec: {containers: core.v1.Container, ephemeralContainers: core.v1.EphemeralContainer, initContainers: core.v1.Container,
    volumes: core.v1.Volume}
  core.v1.PodTemplate: {metadata: meta.v1.ObjectMeta, template: core.v1.PodTemplateSpec}
  core.v1.PodTemplateSpec: {metadata: meta.v1.ObjectMeta, spec: core.v1.PodSpec}
  core.v1.ReplicationController: {metadata: meta.v1.ObjectMeta, spec: core.v1.ReplicationControllerSpec,
    status: core.v1.ReplicationControllerStatus}
  core.v1.ReplicationControllerSpec: {template: core.v1.PodTemplateSpec}
  core.v1.ResourceQuota: {metadata: meta.v1.ObjectMeta}
  core.v1.Secret: {metadata: meta.v1.ObjectMeta}
  core.v1.Service: {metadata: meta.v1.ObjectMeta, spec: core.v1.ServiceSpec, status: core.v1.ServiceStatus}
  core.v1.ServiceAccount: {metadata: meta.v1.ObjectMeta}
  core.v1.Volume: {ephemeral: core.v1.EphemeralVolumeSource}
  discovery.v1.EndpointSlice: {metadata: meta.v1.ObjectMeta}
  events.v1.Event: {metadata: meta.v1.ObjectMeta}
  flowcontrol.v1.FlowSchema: {metadata: meta.v1.ObjectMeta, status: flowcontrol.v1.FlowSchemaStatus}
  flowcontrol.v1.PriorityLevelConfiguration: {metadata: meta.v1.ObjectMeta, status: flowcontrol.v1.PriorityLevelConfigurationStatus}
  networking.v1.IPAddress: {metadata: meta.v1.ObjectMeta}
  networking.v1.Ingress: {metadata: meta.v1.ObjectMeta}
  networking.v1.IngressClass: {metadata: meta.v1.ObjectMeta}
  networking.v1.NetworkPolicy: {metadata: meta.v1.ObjectMeta}
  networking.v1.ServiceCIDR: {metadata: meta.v1.ObjectMeta, status: networking.v1.ServiceCIDRStatus}
  node.v1.RuntimeClass: {metadata: meta.v1.ObjectMeta}
  policy.v1.Eviction: {metadata: meta.v1.ObjectMeta}
  policy.v1.PodDisruptionBudget: {metadata: meta.v1.ObjectMeta, status: policy.v1.PodDisruptionBudgetStatus}
  rbac.v1.ClusterRole: {metadata: meta.v1.ObjectMeta}
  rbac.v1.ClusterRoleBinding: {metadata: meta.v1.ObjectMeta}
  rbac.v1.Role: {metadata: meta.v1.ObjectMeta}
  rbac.v1.RoleBinding: {metadata: meta.v1.ObjectMeta}
  resource.v1.DeviceClass: {metadata: meta.v1.ObjectMeta}
  resource.v1.ResourceClaim: {metadata: meta.v1.ObjectMeta, status: resource.v1.ResourceClaimStatus}
  resource.v1.ResourceClaimTemplate: {metadata: meta.v1.ObjectMeta, spec: resource.v1.ResourceClaimTemplateSpec}
  resource.v1.ResourceClaimTemplateSpec: {metadata: meta.v1.ObjectMeta}
  resource.v1.ResourceSlice: {metadata: meta.v1.ObjectMeta}
  scheduling.v1.PriorityClass: {metadata: meta.v1.ObjectMeta}
  storage.v1.CSIDriver: {metadata: meta.v1.ObjectMeta}
  storage.v1.CSINode: {metadata: meta.v1.ObjectMeta, spec: storage.v1.CSINodeSpec}
  storage.v1.CSIStorageCapacity: {metadata: meta.v1.ObjectMeta}
  storage.v1.StorageClass: {metadata: meta.v1.ObjectMeta}
  storage.v1.VolumeAttachment: {metadata: meta.v1.ObjectMeta}
  storage.v1.VolumeAttributesClass: {metadata: meta.v1.ObjectMeta}
kinds: {APIService.apiregistration.k8s.io: apiregistration.v1.APIService, Binding: core.v1.Binding, CSIDriver.storage.k8s.io: storage.v1.CSIDriver,
  CSINode.storage.k8s.io: storage.v1.CSINode, CSIStorageCapacity.storage.k8s.io: storage.v1.CSIStorageCapacity,
  CertificateSigningRequest.certificates.k8s.io: certificates.v1.CertificateSigningRequest, ClusterRole.rbac.authorization.k8s.io: rbac.v1.ClusterRole,
  ClusterRoleBinding.rbac.authorization.k8s.io: rbac.v1.ClusterRoleBinding, ComponentStatus: core.v1.ComponentStatus,
  ConfigMap: core.v1.ConfigMap, ControllerRevision.apps: apps.v1.ControllerRevision, CronJob.batch: batch.v1.CronJob,
  CustomResourceDefinition.apiextensions.k8s.io: apiextensions.v1.CustomResourceDefinition, DaemonSet.apps: apps.v1.DaemonSet,
  Deployment.apps: apps.v1.Deployment, DeviceClass.resource.k8s.io: resource.v1.DeviceClass, EndpointSlice.discovery.k8s.io: discovery.v1.EndpointSlice,
  Endpoints: core.v1.Endpoints, Event: core.v1.Event, Event.events.k8s.io: events.v1.Event, Eviction.policy: policy.v1.Eviction,
  FlowSchema.flowcontrol.apiserver.k8s.io: flowcontrol.v1.FlowSchema, HorizontalPodAutoscaler.autoscaling: autoscaling.v2.HorizontalPodAutoscaler,
  IPAddress.networking.k8s.io: networking.v1.IPAddress, Ingress.networking.k8s.io: networking.v1.Ingress,
  IngressClass.networking.k8s.io: networking.v1.IngressClass, Job.batch: batch.v1.Job, Lease.coordination.k8s.io: coordination.v1.Lease,
  LimitRange: core.v1.LimitRange, LocalSubjectAccessReview.authorization.k8s.io: authorization.v1.LocalSubjectAccessReview,
  MutatingWebhookConfiguration.admissionregistration.k8s.io: admissionregistration.v1.MutatingWebhookConfiguration,
  Namespace: core.v1.Namespace, NetworkPolicy.networking.k8s.io: networking.v1.NetworkPolicy, Node: core.v1.Node,
  PersistentVolume: core.v1.PersistentVolume, PersistentVolumeClaim: core.v1.PersistentVolumeClaim, Pod: core.v1.Pod,
  PodDisruptionBudget.policy: policy.v1.PodDisruptionBudget, PodTemplate: core.v1.PodTemplate, PriorityClass.scheduling.k8s.io: scheduling.v1.PriorityClass,
  PriorityLevelConfiguration.flowcontrol.apiserver.k8s.io: flowcontrol.v1.PriorityLevelConfiguration,
  ReplicaSet.apps: apps.v1.ReplicaSet, ReplicationController: core.v1.ReplicationController, ResourceClaim.resource.k8s.io: resource.v1.ResourceClaim,
  ResourceClaimTemplate.resource.k8s.io: resource.v1.ResourceClaimTemplate, ResourceQuota: core.v1.ResourceQuota,
  ResourceSlice.resource.k8s.io: resource.v1.ResourceSlice, Role.rbac.authorization.k8s.io: rbac.v1.Role,
  RoleBinding.rbac.authorization.k8s.io: rbac.v1.RoleBinding, RuntimeClass.node.k8s.io: node.v1.RuntimeClass,
  Scale.autoscaling: autoscaling.v1.Scale, Secret: core.v1.Secret, SelfSubjectAccessReview.authorization.k8s.io: authorization.v1.SelfSubjectAccessReview,
  SelfSubjectReview.authentication.k8s.io: authentication.v1.SelfSubjectReview, SelfSubjectRulesReview.authorization.k8s.io: authorization.v1.SelfSubjectRulesReview,
  Service: core.v1.Service, ServiceAccount: core.v1.ServiceAccount, ServiceCIDR.networking.k8s.io: networking.v1.ServiceCIDR,
  StatefulSet.apps: apps.v1.StatefulSet, StorageClass.storage.k8s.io: storage.v1.StorageClass, SubjectAccessReview.authorization.k8s.io: authorization.v1.SubjectAccessReview,
  TokenRequest.authentication.k8s.io: authentication.v1.TokenRequest, TokenReview.authentication.k8s.io: authentication.v1.TokenReview,
  ValidatingAdmissionPolicy.admissionregistration.k8s.io: admissionregistration.v1.ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io: admissionregistration.v1.ValidatingAdmissionPolicyBinding,
  ValidatingWebhookConfiguration.admissionregistration.k8s.io: admissionregistration.v1.ValidatingWebhookConfiguration,
  VolumeAttachment.storage.k8s.io: storage.v1.VolumeAttachment, VolumeAttributesClass.storage.k8s.io: storage.v1.VolumeAttributesClass}
lists:
  admissionregistration.v1.MutatingWebhook:
    matchConditions: [name]
  admissionregistration.v1.MutatingWebhookConfiguration:
    webhooks: [name]
  admissionregistration.v1.ValidatingAdmissionPolicySpec:
    matchConditions: [name]
    variables: [name]
  admissionregistration.v1.ValidatingWebhook:
    matchConditions: [name]
  admissionregistration.v1.ValidatingWebhookConfiguration:
    webhooks: [name]
  apiregistration.v1.APIServiceStatus:
    conditions: [type]
  apps.v1.DaemonSetStatus:
    conditions: [type]
  apps.v1.DeploymentStatus:
    conditions: [type]
  apps.v1.ReplicaSetStatus:
    conditions: [type]
  apps.v1.StatefulSetStatus:
    conditions: [type]
  autoscaling.v2.HorizontalPodAutoscalerStatus:
    conditions: [type]
  batch.v1.JobStatus:
    conditions: [type]
  core.v1.ComponentStatus:
    conditions: [type]
  core.v1.Container:
    env: [name]
    ports: [containerPort, protocol]
    volumeDevices: [devicePath]
    volumeMounts: [mountPath]
  core.v1.EphemeralContainer:
    env: [name]
    ports: [containerPort, protocol]
    volumeDevices: [devicePath]
    volumeMounts: [mountPath]
  core.v1.NamespaceStatus:
    conditions: [type]
  core.v1.NodeSpec:
    podCIDRs: []
  core.v1.NodeStatus:
    addresses: [type]
    conditions: [type]
  core.v1.PersistentVolumeClaimStatus:
    conditions: [type]
  core.v1.PodSpec:
    containers: [name]
    ephemeralContainers: [name]
    hostAliases: [ip]
    imagePullSecrets: [name]
    initContainers: [name]
    resourceClaims: [name]
    schedulingGates: [name]
    topologySpreadConstraints: [topologyKey, whenUnsatisfiable]
    volumes: [name]
  core.v1.PodStatus:
    conditions: [type]
    hostIPs: [ip]
    podIPs: [ip]
    resourceClaimStatuses: [name]
  core.v1.ReplicationControllerStatus:
    conditions: [type]
  core.v1.ServiceAccount:
    secrets: [name]
  core.v1.ServiceSpec:
    ports: [port, protocol]
  core.v1.ServiceStatus:
    conditions: [type]
  flowcontrol.v1.FlowSchemaStatus:
    conditions: [type]
  flowcontrol.v1.PriorityLevelConfigurationStatus:
    conditions: [type]
  meta.v1.ObjectMeta:
    finalizers: []
    ownerReferences: [uid]
  networking.v1.ServiceCIDRStatus:
    conditions: [type]
  policy.v1.PodDisruptionBudgetStatus:
    conditions: [type]
  resource.v1.ResourceClaimStatus:
    reservedFor: [uid]
  storage.v1.CSINodeSpec:
    drivers: [name]
