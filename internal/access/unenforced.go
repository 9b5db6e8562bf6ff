package access

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantgate/tenantgate/internal/spelling"
)

var (
	// enforcedFields are those of a Tenant that hold without Capsule, and data, which is only there to be read.
	enforcedFields = []string{
		"spec.owners", "spec.permissions.matchOwners", "spec.nodeSelector", "spec.additionalRoleBindings", "spec.forceTenantPrefix",
		"spec.cordoned", "spec.preventDeletion", "spec.namespaceOptions.quota", "spec.namespaceOptions.forbiddenLabels",
		"spec.namespaceOptions.forbiddenAnnotations", "spec.data",
	}
	classFields = []string{
		"spec.storageClasses", "spec.priorityClasses", "spec.runtimeClasses", "spec.deviceClasses",
		"spec.ingressOptions.allowedClasses", "spec.gatewayOptions.allowedClasses",
	}
	// capsuleFields are the rest of Capsule's, at the levels where we read any.
	capsuleFields = []string{
		"spec.containerRegistries", "spec.imagePullPolicies", "spec.limitRanges", "spec.networkPolicies", "spec.podOptions", "spec.resourceQuotas",
		"spec.rules", "spec.serviceOptions", "spec.permissions.allowOwnerPromotion",
		"spec.ingressOptions.allowWildcardHostnames", "spec.ingressOptions.allowedHostnames", "spec.ingressOptions.hostnameCollisionScope",
		"spec.namespaceOptions.additionalMetadata", "spec.namespaceOptions.additionalMetadataList", "spec.namespaceOptions.managedMetadataOnly",
		"spec.namespaceOptions.requiredMetadata",
	}
	// idleValues are Capsule's defaults, which ask for nothing.
	idleValues = map[string]any{
		"spec.ingressOptions.hostnameCollisionScope": "Disabled",
		"spec.resourceQuotas.scope":                  "Tenant",
		"spec.namespaceOptions.managedMetadataOnly":  false,
		"spec.permissions.allowOwnerPromotion":       true,
	}
)

// UnenforcedField is a field of a Tenant that only Capsule would enforce, or that nothing knows.
type UnenforcedField string

// LimitsVisibility reports a field that still decides which classes the owners see.
func (f UnenforcedField) LimitsVisibility() bool { return slices.Contains(classFields, string(f)) }

// Unknown reports a field that Capsule does not have either.
func (f UnenforcedField) Unknown() bool {
	return !slices.Contains(slices.Concat(enforcedFields, classFields, capsuleFields), string(f))
}

// nearest compares as many levels of each known field as this one has.
func (f UnenforcedField) nearest() string {
	levels := strings.Count(string(f), ".") + 1
	var known []string
	for _, field := range slices.Concat(enforcedFields, classFields, capsuleFields) {
		parts := strings.Split(field, ".")
		known = append(known, strings.Join(parts[:min(levels, len(parts))], "."))
	}
	typed := string(f)[:min(len(f), 100)]
	return slices.MinFunc(known, func(a, b string) int { return spelling.Distance(typed, a) - spelling.Distance(typed, b) })
}

func (f UnenforcedField) String() string {
	if f.Unknown() {
		return string(f) + " is an unknown field, and has no effect. The nearest is " + f.nearest()
	}
	if f.LimitsVisibility() {
		return string(f) + " limits what owners see, but only Capsule would limit what they use"
	}
	return string(f) + " has no effect: only Capsule would enforce it"
}

// Unenforced returns the fields of a Tenant that are set and that only Capsule would enforce.
func Unenforced(tenant *unstructured.Unstructured) []UnenforcedField {
	return unenforced("spec", tenant.Object["spec"])
}

func unenforced(path string, value any) []UnenforcedField {
	if slices.Contains(enforcedFields, path) || isIdle(path, value) {
		return nil
	}
	fields, isObject := value.(map[string]any)
	if !isObject || !slices.ContainsFunc(slices.Concat(enforcedFields, classFields), func(f string) bool { return strings.HasPrefix(f, path+".") }) {
		return []UnenforcedField{UnenforcedField(path)}
	}
	var found []UnenforcedField
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		found = append(found, unenforced(path+"."+name, fields[name])...)
	}
	return found
}

func isIdle(path string, value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if !isIdle(path+"."+name, field) {
				return false
			}
		}
		return true
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == idleValues[path]
}
