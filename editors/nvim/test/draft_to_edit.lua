local editor = require("editor")

editor.run([[require("modelblaster").setup()]])
editor.keys(":edit product.cl<CR>")
editor.wait("#codes() > 0")
editor.wait("lenses():find('Optimise')")
editor.wait("inlays():find('stride')")
editor.same(editor.get("vim.fn.getcompletion('ModelBlaster d', 'cmdline')"), { "device", "diff", "discard" })
editor.same(editor.get("vim.fn.getcompletion('ModelBlaster optimize p', 'cmdline')"), { "product" })

editor.keys(":ModelBlaster device opencl:cpu<CR>")
editor.wait("vim.b.modelblaster_state.device == 'opencl:cpu'")
local typing = "ggO// Typed meanwhile, é 😀.<Esc>"
if vim.env.IS_OPTIMISED then -- by an editor that has closed since
  editor.keys(typing)
else
  editor.keys("/+= A<CR>:ModelBlaster optimize max_evals=1 budget=600<CR>" .. typing)
  editor.wait_for_message("product: .*faster.*:ModelBlaster diff")
end
editor.wait("text():find('Typed')")
editor.wait("require('modelblaster').status():find('faster')")
editor.wait("lenses():find('faster') and inlays():find('→')")
local draft = editor.get("text()")

editor.keys(":ModelBlaster report<CR>")
editor.wait("vim.bo.filetype == 'markdown' and text():find('faster')")
editor.keys("d")
editor.wait("vim.wo.diff")
editor.same(editor.get("{ vim.fn.tabpagenr(), vim.fn.winnr('$'), vim.bo.filetype }"), { 2, 2, "opencl" })
editor.same(editor.get("text(vim.fn.winbufnr(1))"), draft)
local variant = editor.get("text()")
editor.same({ variant == draft, variant:match("// Typed[^\n]*") }, { false, "// Typed meanwhile, é 😀." })

editor.keys("<CR>")
editor.wait("vim.fn.bufname() == 'product.cl' and text() == ...", variant)
editor.same(editor.get("{ vim.fn.tabpagenr('$'), vim.fn.winnr('$'), vim.wo.diff }"), { 1, 1, false })
editor.keys("u")
editor.wait("text() == ...", draft)

-- The undo brought the offer back, and Neovim's own code action applies it too.
editor.wait("vim.list_contains(codes(), 'faster-variant')")
editor.keys(":let g:choice = '^Apply'<CR>/+= A<CR>gra")
editor.wait("text() == ...", variant)

-- Once the user switches on Neovim's inlay hints, those take over.
editor.wait("lenses():find('faster: report')")
editor.keys(":lua vim.lsp.inlay_hint.enable()<CR>")
editor.wait("inlays() == '' and #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0")
editor.quit()
