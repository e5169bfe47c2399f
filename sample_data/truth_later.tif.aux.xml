<PAMDataset>
  <PAMRasterBand band="1">
    <CategoryNames>
      <Category />
      <Category>water</Category>
      <Category>forest</Category>
      <Category>grassland</Category>
      <Category>cropland</Category>
      <Category>bare soil</Category>
      <Category>built-up</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>