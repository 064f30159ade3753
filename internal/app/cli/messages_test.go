package cli

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// senders are the objects of the transcripts about messages. An object that is set to "closed" puts off what
// it is sent, and one that is set to "refusing" fails it.
func senders(table string) []object.Handler {
	type order struct {
		To    string `json:"to"`
		Text  string `json:"text"`
		Timer string `json:"timer"`
		Times int    `json:"times"`
	}
	hear, ship := object.NewMethod[string, bool](table, "hear"), object.NewTask[string, bool](table, "ship")
	return []object.Handler{
		hear.Handle(func(_ context.Context, o *object.Object, text string) (bool, error) {
			switch object.Value[string](o, "mode").Get() {
			case "closed":
				return false, &object.Error{Message: "closed for now", Kind: region.ErrUnavailable}
			case "refusing":
				return false, &object.Error{Code: "refused", Message: "no \x1b[1mthanks"}
			}
			heard := object.Value[string](o, "heard")
			heard.Set(heard.Get() + text)
			return true, nil
		}),
		ship.Handle(func(context.Context, object.Run, string) (bool, error) { return false, errors.New("no courier") }),
		object.NewMethod[string, bool](table, "set").Handle(func(_ context.Context, o *object.Object, mode string) (bool, error) {
			object.Value[string](o, "mode").Set(mode)
			return true, nil
		}),
		object.NewQuery[struct{}, string](table, "heard").Handle(func(_ context.Context, o *object.Object, _ struct{}) (string, error) {
			return object.Value[string](o, "heard").Get(), nil
		}),
		object.NewMethod[order, bool](table, "send").Handle(func(_ context.Context, o *object.Object, in order) (bool, error) {
			for range max(in.Times, 1) {
				switch {
				case in.To == "":
					ship.Start(o, in.Text)
				case in.Timer != "":
					hear.Send(o, in.To, in.Text, object.After(time.Hour), object.Named(in.Timer))
				default:
					hear.Send(o, in.To, in.Text)
				}
			}
			return true, nil
		}),
	}
}
