package compare

import (
	"encoding/json"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// configChanges compares the settings that a container would notice.
func configChanges(before, after *v1.ConfigFile) []Change {
	return changesBetween(settingsOf(before), settingsOf(after))
}

// settingsOf flattens a config. Each variable and each label is a setting of its own.
func settingsOf(file *v1.ConfigFile) map[string]string {
	settings := map[string]string{"Platform": file.OS + "/" + file.Architecture}
	for _, variable := range file.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		settings["Env "+name] = strconv.Quote(value)
	}
	for name, value := range file.Config.Labels {
		settings["Label "+name] = strconv.Quote(value)
	}

	rest := file.Config
	rest.Env = nil
	rest.Labels = nil
	// These two describe the container in which the image was built.
	rest.Image = ""
	rest.Hostname = ""
	for name, value := range jsonFields(rest) {
		settings[name] = string(value)
	}
	return settings
}

// jsonFields returns the JSON of each field that is set. It cannot fail, since the config was read from JSON.
func jsonFields(config v1.Config) map[string]json.RawMessage {
	raw, _ := json.Marshal(config)
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(raw, &fields)
	return fields
}
