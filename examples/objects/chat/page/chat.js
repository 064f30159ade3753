const $ = (selector) => document.querySelector(selector);
const complain = (error) => { $("#trouble").textContent = error.message; };

function request(path, query, options) {
  const headers = $("#token").value ? { Authorization: `Bearer ${$("#token").value}` } : {};
  return fetch(`${$("#api").value}${path}?${new URLSearchParams(query)}`, { headers, ...options });
}

async function call(table, key, method, argument) {
  const response = await request("/v1/call", { table, key, method }, { method: "POST", body: JSON.stringify(argument) });
  const answer = await response.json();
  if (answer.error) throw new Error(answer.message);
  return answer.reply;
}

// watch gives show each reply of a query. It uses fetch because an EventSource cannot send a token.
async function watch(table, key, method, show) {
  for (;;) {
    try {
      const response = await request("/v1/watch", { table, key, method });
      if (response.status >= 400 && response.status < 500) return complain(await response.json());
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop();
        for (const line of lines.filter((line) => line.startsWith("data:"))) {
          const answer = JSON.parse(line.slice(5));
          $("#trouble").textContent = answer.message ?? "";
          if (!answer.error) show(answer.reply);
        }
      }
    } catch (error) {
      complain(error);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000)); // The next stream begins with the latest reply.
  }
}

function onSubmit(form, act) {
  $(form).onsubmit = (event) => {
    event.preventDefault();
    act($("#user").value, $("#room").value).catch(complain);
  };
}

onSubmit("#enter", async (user, room) => {
  await call("room", room, "join", user);
  $("#enter").hidden = true;
  $("main").hidden = false;
  watch("room", room, "latest", ({ members, lines }) => {
    $("#members").textContent = `In ${room}: ${members.join(", ")}`;
    const item = (line) => Object.assign(document.createElement("li"), { textContent: `${line.from}: ${line.text}` });
    $("#lines").replaceChildren(...lines.map(item));
    if (lines.length > 0) call("room", room, "read", { user, up_to: lines.at(-1).number }).catch(complain);
  });
  watch("user", user, "unread", (counts) => {
    const elsewhere = Object.entries(counts).filter(([name]) => name !== room);
    $("#unread").textContent = elsewhere.map(([name, count]) => `${count} unread in ${name}`).join(", ");
  });
});

onSubmit("#say", async (from, room) => {
  await call("room", room, "post", { from, text: $("#text").value });
  $("#text").value = "";
});
