{{- /*
RBAC lets owners create and patch every namespace, since server-side apply needs that. This policy confines them
with no help from a webhook. It repeats those rules of policy.NamespaceGuard that a tenant's border rests on,
and learns the tenancy from Roles that the companion keeps in the release's namespace.
*/}}
{{- if .Values.standalone }}
{{- if not (include "tenantgate.hasPolicies" .) }}
{{- fail "standalone needs ValidatingAdmissionPolicy, which came with Kubernetes 1.30: a policy confines what owners do to namespaces" }}
{{- end }}
{{- $tenancy := printf "group('tenantgate.io').resource('tenancy').namespace('%s')" .Release.Namespace }}
{{- $companionSays := printf "authorizer.serviceAccount('%s', 'tenantgate-policy').%s" .Release.Namespace $tenancy }}
{{- $probe := "(request.dryRun && object.metadata.name == 'tenantgate-check-policy')" }}
{{- include "tenantgate.policy" (list . "owners" "Deny") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces, namespaces/status, namespaces/finalize]}
  matchConditions:
    - name: not-an-administrator
      expression: >-
        {{ $probe }} ||
        !{{ include "tenantgate.cel.system" . }} && !({{ include "tenantgate.cel.companion" . }}) && !{{ include "tenantgate.cel.administrator" . }}
  # An expression's budget allows for two questions to the authorizer.
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldLabels, expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"}
    - {name: tenant, expression: "string(variables.labels[?'capsule.clastix.io/tenant'].orValue(''))"}
    - {name: oldTenant, expression: "string(variables.oldLabels[?'capsule.clastix.io/tenant'].orValue(''))"}
    - name: provisioner
      expression: authorizer.group('tenantgate.io').resource('tenancy').check('provision').allowed()
    # A RoleBinding in a tenant's namespace may be the tenant's own work, and hands on no more than the tenant has.
    # It outlasts a detachment, so it does not let anyone attach the namespace either.
    - name: local
      expression: >-
        oldObject != null && variables.oldTenant + variables.tenant != '' && !['patch', 'update'].exists(verb, authorizer.group('').resource('namespaces')
        .subresource(request.?subResource.orValue('')).name(object.metadata.name).check(verb).allowed())
    - {name: confined, expression: variables.provisioner || variables.local}
    # During an upgrade, the companion may not have written who owns what yet.
    - name: owner
      expression: >-
        authorizer.{{ $tenancy }}.name(oldObject == null ? variables.tenant : variables.oldTenant).check('own').allowed() ||
        !{{ $companionSays }}.check('confine').allowed()
    # What the mutating webhook gives a new namespace. The companion corrects these before it binds anyone there.
    - name: given
      expression: >-
        oldObject != null ? [] : ['tenantgate.io/cordoned', 'tenantgate.io/managed-node-selector'] +
        (has(object.metadata.ownerReferences) ? ['tenantgate.io/delete-with-tenant'] : []) +
        (variables.annotations[?'tenantgate.io/managed-node-selector'].orValue('') == 'true' ? ['scheduler.alpha.kubernetes.io/node-selector'] : [])
    - name: relaxed
      expression: {{ ternary (printf "%s.check('relax').allowed()" $companionSays) "true" .Values.namespaces.protectSecurity | quote }}
    - name: changed
      expression: >-
        (variables.labels.filter(k, variables.labels[?k] != variables.oldLabels[?k]) +
        variables.annotations.filter(k, variables.annotations[?k] != variables.oldAnnotations[?k]) +
        variables.oldLabels.filter(k, !(k in variables.labels)) + variables.oldAnnotations.filter(k, !(k in variables.annotations))).map(k, string(k))
    - name: managedKeys
      expression: >-
        variables.changed.filter(k, k.matches(r'^(tenantgate\.io|scheduler\.alpha\.kubernetes\.io)/') && !(k in variables.given))
    - name: securityKeys
      expression: >-
        variables.changed.filter(k, !(k in ['openshift.io/description', 'openshift.io/display-name']) &&
        k.matches(r'^(control-plane$|field\.cattle\.io/projectId$|pod-security\.kubernetes\.io/|([^/]*\.)?(openshift\.io|ovn\.org|azure\.com|gatekeeper\.sh)/)'))
  validations:
    - expression: {{ printf "!%s || %s.check('confine').allowed()" $probe $companionSays | quote }}
      message: the tenantgate policy answers, but knows no owners
    - expression: {{ printf "!%s" $probe | quote }}
      message: the tenantgate policy answers
    # This comes first, since only the first refusal is reported and the others tell of the namespace.
    - reason: Forbidden
      expression: oldObject == null || !variables.provisioner || variables.oldTenant != '' && variables.owner
      message: it is not in a tenant of yours. Only an administrator can change it or attach it to a tenant
    - reason: Forbidden
      expression: oldObject != null || variables.tenant == '' || !variables.provisioner || variables.owner
      messageExpression: >-
        'you own no tenant "' + variables.tenant + '". Set the label capsule.clastix.io/tenant to one of yours'
    - reason: Forbidden
      expression: oldObject == null || variables.tenant == variables.oldTenant || !variables.confined
      messageExpression: >-
        'the label capsule.clastix.io/tenant must stay "' + variables.oldTenant + '": only an administrator moves or detaches a namespace'
    - reason: Forbidden
      expression: oldObject != null || !object.metadata.name.matches(r'^(kube-|openshift(-|$))') || !variables.provisioner
      message: the name is reserved for Kubernetes or its distribution. Choose another
    - reason: Forbidden
      expression: >-
        oldObject != null || variables.tenant == '' || !variables.provisioner ||
        !{{ $companionSays }}.name(object.metadata.name).check('reserve').allowed() ||
        {{ $companionSays }}.name(object.metadata.name + '/' + variables.tenant).check('allow').allowed()
      message: a service account of this namespace has rights beyond your tenant. Choose another name, or ask an administrator
    - reason: Forbidden
      expression: size(variables.managedKeys) == 0 || !variables.confined
      messageExpression: >-
        variables.managedKeys.join(', ') + ' is protected by tenantgate, which sets it from the Tenant. Leave that out, or ask an administrator'
    - reason: Forbidden
      expression: size(variables.securityKeys) == 0 || variables.relaxed || !variables.confined
      messageExpression: >-
        variables.securityKeys.join(', ') + ' is protected by --protect-namespace-security. Leave that out, or ask an administrator'
    - reason: Forbidden
      expression: >-
        (oldObject == null ?
        object.metadata.?ownerReferences.orValue([]).all(r, r.kind == 'Tenant' && r.apiVersion.startsWith('capsule.clastix.io/')) :
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences) || variables.relaxed || !variables.confined
      message: its owner references may not change. Leave that out, or ask an administrator
    - reason: Forbidden
      expression: >-
        (oldObject == null ? !has(object.metadata.finalizers) && object.?spec.?finalizers.orValue([]).all(f, f == 'kubernetes') :
        object.metadata.?finalizers == oldObject.metadata.?finalizers && object.?spec.?finalizers == oldObject.?spec.?finalizers) || variables.relaxed || !variables.confined
      message: its finalizers may not change. Leave that out, or ask an administrator
{{- end }}
