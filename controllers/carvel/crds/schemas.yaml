# What `$ref` in the CRDs beside this file refers to. Keys next to a `$ref` are added to it.

string: &string {type: string}
boolean: &boolean {type: boolean}
integer: &integer {type: integer}
int64: &int64 {type: integer, format: int64}
time: &time {type: string, format: date-time}
strings: &strings {type: array, items: *string}
named: &named {type: object, properties: {name: *string}}
secretKey: &secretKey {type: object, properties: {name: *string, key: *string}}

versionSelection: &versionSelection
  type: object
  properties:
    constraints: {type: string, description: 'Such as "1.2.3" or ">=1.0.0 <2.0.0".'}
    prereleases:
      type: object
      description: Admits prereleases; with identifiers, only those that have one of them.
      properties: {identifiers: *strings}
semver: &semver {type: object, properties: {semver: *versionSelection}}

cluster: &cluster
  type: object
  description: Deploy with the kubeconfig in a Secret, if there is no serviceAccountName.
  properties: {namespace: *string, kubeconfigSecretRef: *secretKey}

directory: &directory {type: object, properties: {name: *string, directoryPath: *string}}
inline: &inline
  type: object
  description: Files given here, or as the keys of Secrets and ConfigMaps.
  properties:
    paths: {type: object, additionalProperties: *string}
    pathsFrom:
      type: array
      items: {type: object, properties: {secretRef: *directory, configMapRef: *directory}}

sources: &sources
  inline: *inline
  http:
    type: object
    description: A file, or a zip or tar archive.
    properties: {url: *string, sha256: *string, subPath: *string, secretRef: *named}
  git:
    type: object
    properties:
      url: *string
      ref: {type: string, description: 'A tag, a commit or "origin/<branch>".'}
      refSelection: *semver
      subPath: *string
      depth: *int64
      lfsSkipSmudge: *boolean
      forceHTTPBasicAuth: *boolean
      secretRef: *named
  image:
    type: object
    description: The files of an OCI image.
    properties: {url: *string, tagSelection: *semver, subPath: *string, secretRef: *named}
  imgpkgBundle:
    type: object
    description: An OCI image made by imgpkg, with its image lock.
    properties: {image: *string, tagSelection: *semver, secretRef: *named}

version: &version {type: object, properties: {version: *string}}
apis: &apis {type: object, properties: {groupVersions: *strings}}
valuesFrom: &valuesFrom
  type: array
  description: Values for the template. Later ones win.
  items:
    type: object
    properties:
      secretRef: *named
      configMapRef: *named
      path: *string
      downwardAPI:
        type: object
        properties:
          items:
            type: array
            items:
              type: object
              properties:
                name: *string
                fieldPath: *string
                kubernetesVersion: *version
                kappControllerVersion: *version
                kubernetesAPIs: *apis

privateKeys: &privateKeys {type: object, properties: {privateKeysSecretRef: *named}}
rawOptions: &rawOptions {type: object, properties: {rawOptions: *strings}}

appSpec:
  type: object
  properties:
    serviceAccountName: {type: string, description: Deploy as this account of the namespace.}
    cluster: *cluster
    defaultNamespace: {type: string, description: For objects that name no namespace.}
    paused: {type: boolean, description: Start no further run.}
    canceled: {type: boolean, description: 'Start no further run, and end a running kapp.'}
    noopDelete: {type: boolean, description: Deleting the App leaves what it deployed.}
    syncPeriod: {type: string, description: 'The time between runs, such as "10m".'}
    fetch:
      type: array
      description: Where the files come from. Each entry has one source.
      items:
        type: object
        properties:
          <<: *sources
          path: {type: string, description: The folder that the files go to.}
          helmChart:
            type: object
            properties:
              name: *string
              version: *string
              repository: {type: object, properties: {url: *string, secretRef: *named}}
    template:
      type: array
      description: Steps that turn the files into objects, in order.
      items:
        type: object
        properties:
          ytt:
            type: object
            properties:
              paths: *strings
              inline: *inline
              fileMarks: *strings
              ignoreUnknownComments: *boolean
              strict: *boolean
              valuesFrom: *valuesFrom
          helmTemplate:
            type: object
            properties:
              name: *string
              namespace: *string
              path: *string
              kubernetesVersion: *version
              kubernetesAPIs: *apis
              valuesFrom: *valuesFrom
          cue:
            type: object
            properties:
              paths: *strings
              inputExpression: *string
              outputExpression: *string
              valuesFrom: *valuesFrom
          kbld: {type: object, properties: {paths: *strings}}
          sops: {type: object, properties: {paths: *strings, age: *privateKeys, pgp: *privateKeys}}
          jsonnet: {type: object, description: Not supported.}
          kustomize: {type: object, description: Not supported.}
    deploy:
      type: array
      description: Exactly one entry.
      items:
        type: object
        properties:
          kapp:
            type: object
            properties:
              intoNs: *string
              mapNs: *strings
              rawOptions: *strings
              inspect: *rawOptions
              delete: *rawOptions

outcome: &outcome
  observedGeneration: *int64
  friendlyDescription: *string
  usefulErrorMessage: *string
  conditions:
    type: array
    items:
      type: object
      required: [status, type]
      properties: {type: *string, status: *string, reason: *string, message: *string}

stage: &stage {stderr: *string, exitCode: *integer, error: *string, updatedAt: *time}
inspected: {type: object, properties: {<<: *stage, stdout: *string}}
synced:
  <<: *outcome
  consecutiveReconcileSuccesses: *integer
  consecutiveReconcileFailures: *integer
  fetch: {type: object, properties: {<<: *stage, stdout: *string, startedAt: *time}}
  template: {type: object, properties: *stage}
  deploy:
    type: object
    properties:
      <<: *stage
      stdout: *string
      startedAt: *time
      finished: *boolean
      kapp:
        type: object
        properties:
          associatedResources:
            type: object
            properties:
              label: *string
              namespaces: *strings
              groupKinds:
                type: array
                items:
                  type: object
                  required: [group, kind]
                  properties: {group: *string, kind: *string}

typeAndMetadata: {apiVersion: *string, kind: *string, metadata: {type: object}}
