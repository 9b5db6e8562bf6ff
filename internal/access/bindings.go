package access

import (
	"encoding/json"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The API server refuses a whole RoleBinding for one bad part, and several entries share one. So bad parts are left out.

// Fault is a part of an additional role binding that is left out.
type Fault struct{ Field, Reason string }

// IsRoleName reports whether a RoleBinding can refer to the name.
func IsRoleName(name string) bool { return name != "" && len(content.IsPathSegmentName(name)) == 0 }

// Valid returns the binding without the subjects, labels and annotations that the API server would refuse.
func (b AdditionalRoleBinding) Valid() (valid AdditionalRoleBinding, faults []Fault) {
	valid.ClusterRoleName = b.ClusterRoleName
	for i, subject := range b.Subjects {
		if reason := faultOf(subject); reason != "" {
			faults = append(faults, Fault{field.NewPath("subjects").Index(i).String(), reason})
		} else {
			valid.Subjects = append(valid.Subjects, subject)
		}
	}
	keep := func(name string, given map[string]string, validate func(map[string]string, *field.Path) field.ErrorList) map[string]string {
		kept := map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(given)) {
			if errs := validate(map[string]string{key: given[key]}, nil); len(errs) > 0 {
				faults = append(faults, Fault{field.NewPath(name).Key(key).String(), errs[0].ErrorBody()})
			} else {
				kept[key] = given[key]
			}
		}
		return kept
	}
	valid.Labels = keep("labels", b.Labels, metav1validation.ValidateLabels)
	valid.Annotations = keep("annotations", b.Annotations, validation.ValidateAnnotations)
	return valid, faults
}

func faultOf(subject rbacv1.Subject) string {
	switch isAccount := subject.Kind == rbacv1.ServiceAccountKind; {
	case subject.Name == "" || !isAccount && subject.Kind != rbacv1.UserKind && subject.Kind != rbacv1.GroupKind:
		return "Give it a name, and the kind User, Group or ServiceAccount"
	case isAccount && (subject.APIGroup != "" || len(validation.ValidateServiceAccountName(subject.Name, false)) > 0):
		return "Give a ServiceAccount its bare name, its namespace, and no apiGroup"
	case subject.APIGroup != "" && subject.APIGroup != rbacv1.GroupName:
		return "Write the apiGroup " + rbacv1.GroupName + ", or leave it out"
	}
	return ""
}

// RoleBindings returns what can be bound of spec.additionalRoleBindings.
func (s TenantSpec) RoleBindings() (bindings []AdditionalRoleBinding) {
	for _, binding := range s.AdditionalRoleBindings {
		if valid, _ := binding.Valid(); IsRoleName(valid.ClusterRoleName) {
			bindings = append(bindings, valid)
		}
	}
	return bindings
}

// roleOf is a ClusterRole that a subject is bound to.
type roleOf struct {
	subject     Subject
	clusterRole string
}

// declared returns the subjects that the Tenant binds in its namespaces besides its owners, and the roles of both.
func (s TenantSpec) declared(owners []Owner) (invited sets.Set[Subject], roles sets.Set[roleOf]) {
	var rules []struct {
		Permissions struct{ Bindings []AdditionalRoleBinding }
	}
	_ = json.Unmarshal(s.Rules, &rules)
	bindings := slices.Clone(s.AdditionalRoleBindings)
	for _, rule := range rules {
		bindings = append(bindings, rule.Permissions.Bindings...)
	}
	invited, roles = sets.New[Subject](), sets.New[roleOf]()
	for _, binding := range bindings {
		for _, subject := range bound(binding.Subjects, "") {
			invited.Insert(subject)
			roles.Insert(roleOf{subject, binding.ClusterRoleName})
		}
	}
	for _, owner := range owners {
		for _, role := range owner.ClusterRoles {
			roles.Insert(roleOf{owner.Subject, role})
		}
	}
	return invited, roles
}
