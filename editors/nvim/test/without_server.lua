local editor = require("editor")

editor.run([[require("modelblaster").setup({ cmd = { "no-such-modelblaster", "serve" } })]])

for start, filetype in pairs({
  ["// A kernel."] = "opencl",
  ["#pragma OPENCL EXTENSION cl_khr_fp16 : enable"] = "opencl",
  ["kernel void f() {}"] = "opencl",
  [""] = "opencl",
  ["(defun f (x) x)"] = "lisp",
  [";;; Reads src/*.txt"] = "lisp",
  ["#| A comment. |#"] = "lisp",
  ["#+sbcl (require :sb-posix)"] = "lisp",
}) do
  vim.fn.writefile({ "", start }, "file.cl")
  editor.run("vim.cmd('%bwipeout | edit file.cl')")
  editor.same({ start, editor.get("vim.bo.filetype") }, { start, filetype })
end

for name, filetype in pairs({ ["a.CL"] = "opencl", ["a.opencl"] = "opencl", ["a.cuh"] = "cuda", ["a.CU"] = "cuda" }) do
  editor.run(("vim.cmd('%%bwipeout | edit %s')"):format(name))
  editor.same({ name, editor.get("vim.bo.filetype") }, { name, filetype })
end

for command, message in pairs({
  optimize = "not attached",
  polish = "no subcommand polish",
  ["optimize budget=soon"] = "optimize cannot take budget=soon",
}) do
  editor.keys((":ModelBlaster %s<CR>"):format(command))
  editor.wait_for_message(message)
end

for _, name in ipairs(editor.get("vim.fn.getcompletion('ModelBlaster ', 'cmdline')")) do
  editor.run(("vim.cmd.help(':ModelBlaster-%s')"):format(name))
  assert(editor.get("vim.fn.getline('.')"):find("*:ModelBlaster-" .. name .. "*", 1, true), name)
end

editor.keys(":checkhealth modelblaster<CR>")
editor.wait("text():find('ERROR `no%-such%-modelblaster` is not found')")
editor.quit()
