const view = async (ask, text) => [headline((await ask("predict", text)).completed)];
